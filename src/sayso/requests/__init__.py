"""Everything that can be asked of the service, as types. They load no SQL, so they import fast."""
