"""The networks. Each takes its recurrent state and returns the new one, so offline is streaming."""
