"""DomainBed's protocol: its flags, names, ranges, searches, files and tables."""
