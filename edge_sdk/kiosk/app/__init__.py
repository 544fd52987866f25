"""`edge-sdk kiosk`: the kiosk parts with a config file, MQTT, web pages and systemd. Needs the [kiosk] extra."""
