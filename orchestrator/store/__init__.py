"""The store: trials and studies as plain files, from which everything else is rebuilt."""
