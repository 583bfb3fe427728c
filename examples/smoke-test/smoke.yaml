# A chain of 40 Lambda jobs, then an announcement. docs/smoke-test.md says how to run it.
# Each job is given the count of the one before it, and adds one.
pipeline: smoke
schedule: daily
manual: true

jobs:
  step_01: {lambda: {function: tidegate-smoke, payload: {count: 0}}, timeout: 5m}
  step_02: {lambda: {function: tidegate-smoke, payload: {count: "{inputs.step_01.output.count}"}}, timeout: 5m, needs: [step_01]}
  step_03: {lambda: {function: tidegate-smoke, payload: {count: "{inputs.step_02.output.count}"}}, timeout: 5m, needs: [step_02]}
  step_04: {lambda: {function: tidegate-smoke, payload: {count: "{inputs.step_03.output.count}"}}, timeout: 5m, needs: [step_03]}
  step_05: {lambda: {function: tidegate-smoke, payload: {count: "{inputs.step_04.output.count}"}}, timeout: 5m, needs: [step_04]}
  step_06: {lambda: {function: tidegate-smoke, payload: {count: "{inputs.step_05.output.count}"}}, timeout: 5m, needs: [step_05]}
  step_07: {lambda: {function: tidegate-smoke, payload: {count: "{inputs.step_06.output.count}"}}, timeout: 5m, needs: [step_06]}
  step_08: {lambda: {function: tidegate-smoke, payload: {count: "{inputs.step_07.output.count}"}}, timeout: 5m, needs: [step_07]}
  step_09: {lambda: {function: tidegate-smoke, payload: {count: "{inputs.step_08.output.count}"}}, timeout: 5m, needs: [step_08]}
  step_10: {lambda: {function: tidegate-smoke, payload: {count: "{inputs.step_09.output.count}"}}, timeout: 5m, needs: [step_09]}
  step_11: {lambda: {function: tidegate-smoke, payload: {count: "{inputs.step_10.output.count}"}}, timeout: 5m, needs: [step_10]}
  step_12: {lambda: {function: tidegate-smoke, payload: {count: "{inputs.step_11.output.count}"}}, timeout: 5m, needs: [step_11]}
  step_13: {lambda: {function: tidegate-smoke, payload: {count: "{inputs.step_12.output.count}"}}, timeout: 5m, needs: [step_12]}
  step_14: {lambda: {function: tidegate-smoke, payload: {count: "{inputs.step_13.output.count}"}}, timeout: 5m, needs: [step_13]}
  step_15: {lambda: {function: tidegate-smoke, payload: {count: "{inputs.step_14.output.count}"}}, timeout: 5m, needs: [step_14]}
  step_16: {lambda: {function: tidegate-smoke, payload: {count: "{inputs.step_15.output.count}"}}, timeout: 5m, needs: [step_15]}
  step_17: {lambda: {function: tidegate-smoke, payload: {count: "{inputs.step_16.output.count}"}}, timeout: 5m, needs: [step_16]}
  step_18: {lambda: {function: tidegate-smoke, payload: {count: "{inputs.step_17.output.count}"}}, timeout: 5m, needs: [step_17]}
  step_19: {lambda: {function: tidegate-smoke, payload: {count: "{inputs.step_18.output.count}"}}, timeout: 5m, needs: [step_18]}
  step_20: {lambda: {function: tidegate-smoke, payload: {count: "{inputs.step_19.output.count}"}}, timeout: 5m, needs: [step_19]}
  step_21: {lambda: {function: tidegate-smoke, payload: {count: "{inputs.step_20.output.count}"}}, timeout: 5m, needs: [step_20]}
  step_22: {lambda: {function: tidegate-smoke, payload: {count: "{inputs.step_21.output.count}"}}, timeout: 5m, needs: [step_21]}
  step_23: {lambda: {function: tidegate-smoke, payload: {count: "{inputs.step_22.output.count}"}}, timeout: 5m, needs: [step_22]}
  step_24: {lambda: {function: tidegate-smoke, payload: {count: "{inputs.step_23.output.count}"}}, timeout: 5m, needs: [step_23]}
  step_25: {lambda: {function: tidegate-smoke, payload: {count: "{inputs.step_24.output.count}"}}, timeout: 5m, needs: [step_24]}
  step_26: {lambda: {function: tidegate-smoke, payload: {count: "{inputs.step_25.output.count}"}}, timeout: 5m, needs: [step_25]}
  step_27: {lambda: {function: tidegate-smoke, payload: {count: "{inputs.step_26.output.count}"}}, timeout: 5m, needs: [step_26]}
  step_28: {lambda: {function: tidegate-smoke, payload: {count: "{inputs.step_27.output.count}"}}, timeout: 5m, needs: [step_27]}
  step_29: {lambda: {function: tidegate-smoke, payload: {count: "{inputs.step_28.output.count}"}}, timeout: 5m, needs: [step_28]}
  step_30: {lambda: {function: tidegate-smoke, payload: {count: "{inputs.step_29.output.count}"}}, timeout: 5m, needs: [step_29]}
  step_31: {lambda: {function: tidegate-smoke, payload: {count: "{inputs.step_30.output.count}"}}, timeout: 5m, needs: [step_30]}
  step_32: {lambda: {function: tidegate-smoke, payload: {count: "{inputs.step_31.output.count}"}}, timeout: 5m, needs: [step_31]}
  step_33: {lambda: {function: tidegate-smoke, payload: {count: "{inputs.step_32.output.count}"}}, timeout: 5m, needs: [step_32]}
  step_34: {lambda: {function: tidegate-smoke, payload: {count: "{inputs.step_33.output.count}"}}, timeout: 5m, needs: [step_33]}
  step_35: {lambda: {function: tidegate-smoke, payload: {count: "{inputs.step_34.output.count}"}}, timeout: 5m, needs: [step_34]}
  step_36: {lambda: {function: tidegate-smoke, payload: {count: "{inputs.step_35.output.count}"}}, timeout: 5m, needs: [step_35]}
  step_37: {lambda: {function: tidegate-smoke, payload: {count: "{inputs.step_36.output.count}"}}, timeout: 5m, needs: [step_36]}
  step_38: {lambda: {function: tidegate-smoke, payload: {count: "{inputs.step_37.output.count}"}}, timeout: 5m, needs: [step_37]}
  step_39: {lambda: {function: tidegate-smoke, payload: {count: "{inputs.step_38.output.count}"}}, timeout: 5m, needs: [step_38]}
  step_40: {lambda: {function: tidegate-smoke, payload: {count: "{inputs.step_39.output.count}"}}, timeout: 5m, needs: [step_39]}
  announce:
    publish:
      topic: tidegate-smoke
      message: {period: "{period}", count: "{inputs.step_40.output.count}"}
    needs: all
