"""Tables with one row per drawing, stroke or point, from delimited text, Parquet or data frames.

`delimited` and `parquet` read blocks of columns. `layout` assigns roles to the columns, `decoding` converts them to
arrays, and `schema` infers what must be the same for the whole file. `ordering` and `inks` build the drawings, and
`reader` connects these steps. `loading` reads a complete table of annotations. Only `frames` imports pyarrow lazily.
"""
