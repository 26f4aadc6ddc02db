"""From the text of the labels to what is learned, with a module for each kind of target."""
