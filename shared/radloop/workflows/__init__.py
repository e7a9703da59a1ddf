"""What a user or a service asks for, from start to end. Each spans several concepts."""
