"""HotSpot's hs_err crash log, read into a report."""
