"""Models of CT volumes: the slice encoder of the fast loop, and the 3D ensemble of Ishay and Marques (2018)."""
