"""The project file: its keys (`schema`), its syntax (`document`), and both together (`load`)."""
