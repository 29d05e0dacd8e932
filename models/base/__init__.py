"""What every model stands on: columns, the encoder, terms, families, options and errors."""
