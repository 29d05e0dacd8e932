"""Reading and writing tables. Start at `table.open_table`. Data changes form twice on its way in:

1. From a file to a `Chunk` of Arrow columns. `sources` finds the files. `parquet` reads one kind, `typed` reads data
   frames, and `csv` reads text and workbooks, with `header` for the layout and `records` for the rows.
2. From a `Chunk` to the model's `Frame`, in `conversion`, with `numbers`, `dates` and `levels`. It follows each
   column's `ColumnFormat`, which `learning` infers in training and the model file keeps.

`files` writes outputs.
"""
