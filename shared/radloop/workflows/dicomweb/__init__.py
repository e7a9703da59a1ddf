"""DICOMweb (PS3.18): serving de-identified studies, taking new ones, and fetching them from a PACS."""
