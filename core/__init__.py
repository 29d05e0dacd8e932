"""linfit"""
