_target_: trainables.data.readers.vedai.Vedai
