"""From a change to the people who must hear of it, and from their clicks in Slack back."""
