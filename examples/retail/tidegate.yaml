# These are the values for dev. `--vars prod.yaml` replaces some of them.
vars:
  target: dev
  retries: 0
  tables: [amsterdam, athens, barcelona, berlin, bratislava, brussels, bucharest, budapest, cologne,
    copenhagen, dublin, edinburgh, frankfurt, geneva, hamburg, helsinki, krakow, lisbon, ljubljana,
    london, lyon, madrid, manchester, marseille, milan, munich, naples, oslo, paris, porto, prague,
    riga, rome, sofia, stockholm, tallinn, vienna, vilnius, warsaw, zurich]
defaults:
  dir: jobs
  retries: "{vars.retries}"
  env: {WAREHOUSE: "../out/{vars.target}"}
pools: {sqlite_writer: 1}
business_holidays: [2026-01-01, 2026-05-01, 2026-12-25, 2027-01-01]
