"""The model file: its envelope, its content, and the migrations from earlier formats."""
