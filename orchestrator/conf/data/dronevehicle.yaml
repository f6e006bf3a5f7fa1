_target_: trainables.data.readers.dronevehicle.DroneVehicle
