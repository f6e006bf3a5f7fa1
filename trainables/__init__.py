"""One trial: data, detectors, training and evaluation. Only `tune` needs Ray."""

import os
import sys

from trainables.installed_ultralytics import InstalledUltralyticsFinder

# Ultralytics reads these once, on import. Left alone, it looks up public hosts, sends analytics and installs packages.
os.environ.setdefault("YOLO_OFFLINE", "true")
os.environ.setdefault("YOLO_AUTOINSTALL", "false")
os.environ.setdefault("YOLO_VERBOSE", "false")

sys.meta_path.insert(0, InstalledUltralyticsFinder)
