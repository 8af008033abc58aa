"""The functions behind `import tissuebench`, which work on `AnnData` objects and on classes in memory."""
