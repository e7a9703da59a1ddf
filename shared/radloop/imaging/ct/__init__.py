"""CT: from DICOM slices or NIfTI to one volume, and from that to what models are given."""
