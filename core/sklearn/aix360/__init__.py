"""The rule models with AIX360's interface: FeatureBinarizer, `Xstd`, `explain` and `visualize`."""
