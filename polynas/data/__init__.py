"""From a data set's name or path to arrays: recognise the layout, decode once, split."""
