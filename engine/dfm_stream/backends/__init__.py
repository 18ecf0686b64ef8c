"""What runs the graphs. `interface` is the contract, and `choose` picks one."""
