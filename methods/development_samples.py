"""The `Sample.signatures` of the samples whose labels were used to design this project's own methods."""

DEVELOPMENT_SAMPLE_SIGNATURES = frozenset(
    {
        "2404bc19ff7e",  # DLPFC 151673
        "d1ac9d822066",  # DLPFC 151674
        "158421411c32",  # DLPFC 151675
        "45c08876a025",  # DLPFC 151676
        "739113b2aa24",  # DLPFC 151510
        "928c929fe215",  # breast Block A
        "1a2147247cc2",  # HER2ST A1
        "fe61e740e27f",  # HER2ST G2
        "735f9ee3bd64",  # HER2ST H1
        "1b6cf264c1c9",  # STARmap visual cortex
        "4d0e80e4d0e5",  # STARmap mPFC BZ5
        "0f54dbd061ac",  # STARmap mPFC BZ9
        "97884fbf8d57",  # STARmap mPFC BZ14
        "a5326ee3080c",  # MERFISH, bregma −0.09
        "a0ab613c1315",  # osmFISH
        "6fe223163d61",  # DLPFC 151507
        "8955097497da",  # DLPFC 151508
        "3685ced695f2",  # MERFISH, bregma −0.04
        "17f4aca58fc7",  # MERFISH, bregma −0.14
        "58e3fcfe826b",  # olfactory bulb, replicate 11
        "9c14f19997a3",  # CODEX spleen 1
    }
)
