"""The three training stages. Each says what is trained, by what loss, and how it is validated."""
