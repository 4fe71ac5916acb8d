"""What bf16 and int8 cost in accuracy, on trained networks and real data."""
