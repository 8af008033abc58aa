"""stMVC (Zuo et al., Nature Communications 2022) and the variants of its paper."""
