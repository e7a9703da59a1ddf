"""Radiographs: from a DICOM or picture file to the pixels that readers and models see."""
