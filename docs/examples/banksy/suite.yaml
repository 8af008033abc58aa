# Compares BANKSY's own package, in a separate environment, with the port. Run these commands in this directory:
#
#   python3 -m venv .venv && .venv/bin/pip install --requirement requirements.txt
#   tissuebench run suite.yaml
#
# `--data` replaces the simulated slide. For single cells, add --set pybanksy.weight=0.8 --set banksy.weight=0.8.
name: banksy
description: The authors' pybanksy compared with the port.
data:
  - simulate: {spots: 1500, genes: 300, layers: 4, islands: 1}
methods: [banksy, random]
seeds: 2
commands:
  pybanksy:
    run: .venv/bin/python run_pybanksy.py {input} {output} {k} {seed} {weight}
    versions: .venv/bin/python -m pip freeze
    needs: counts
params:
  pybanksy: {weight: 0.2}
