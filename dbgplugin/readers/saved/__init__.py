"""Reports that were saved as JSON, by this release or an earlier one."""
