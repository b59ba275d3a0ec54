"""An action's life: propose, decide, edit, claim and finish, with runs and checkpoints."""
