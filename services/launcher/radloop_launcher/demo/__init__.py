"""The demo project: generated chest phantoms and a simulated reader."""
