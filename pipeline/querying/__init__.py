"""Reading from a store: SQL queries, pictures, nearest neighbours, exports and data sets."""
