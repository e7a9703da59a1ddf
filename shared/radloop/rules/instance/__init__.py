"""The installation as a whole: bringing its storage up to date and checking its key."""
