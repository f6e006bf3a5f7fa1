"""One reader a dataset. A reader only lists pairs and boxes; `trainables.data.loading` checks them."""
