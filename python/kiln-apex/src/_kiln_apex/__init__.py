"""What `apex` and its extension modules share. The extension modules never import `apex` itself."""
