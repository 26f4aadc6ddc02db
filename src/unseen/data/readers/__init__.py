"""From folders, archives, tables and objects in memory to a listing of labelled images."""
