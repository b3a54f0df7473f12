"""The vector dialect: values of a fixed shape that are computed all at once."""
