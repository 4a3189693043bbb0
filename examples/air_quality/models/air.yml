tablename: air
options:
  delete_undef: true
transformations:
  data: [Requester.format_flatten]
  data_pm25: [Requester.format_flatten]
  data_pm10: [Requester.format_flatten]
  time: [Requester.format_date]
fields:
  location: {type: int, primary_key: true}
  time: {type: datetime, primary_key: true}
  data_pm25_v: {type: float}
  data_pm10_v: {type: float}
timestamp: time
index_plot: combined
title: particles in the air, µg/m³
indexes:
  pm25: {field: data_pm25_v, label: PM2.5}
  pm10: {field: data_pm10_v, label: PM10}
