"""What a profile says: its target's entries, its event hooks, its paths, and which of its values are secrets."""
