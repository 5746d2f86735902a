"""Input and output of points and labels.

:mod:`.formats` parses a file or a data frame into a :class:`.Table` (:mod:`.table`).
:mod:`.column_names` and :mod:`.columns` classify its columns, :mod:`.column_selection` selects the
coordinates, and :mod:`.geography` expands geometries into coordinates. :mod:`.points` then builds a
dataset and :mod:`.labels` a labelling, whose rows :mod:`.joins` matches with the points.
:mod:`.writers` writes a table back as CSV.
"""
