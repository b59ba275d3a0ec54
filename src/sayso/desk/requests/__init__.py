"""What can be asked of a desk. These are also the JSON API's bodies, and they load no SQL."""
