_target_: trainables.data.readers.llvip.Llvip
