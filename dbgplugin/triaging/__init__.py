"""From many reports to groups. A folder named triage would hide the public function `dbgplugin.triage`."""
