vars: {target: prod, retries: 2}
