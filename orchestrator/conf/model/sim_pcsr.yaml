_target_: trainables.detectors.sim_pcsr.SimPcsr
