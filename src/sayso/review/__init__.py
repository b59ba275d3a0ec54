"""The reviewer's side."""
