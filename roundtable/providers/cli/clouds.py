"""Regular expressions for the names of each cloud's credentials and settings.

A CLI gets them only if its model runs on that cloud, since they open far more than a model.
"""

AWS = r"AWS_\w+"
GOOGLE_CLOUD = r"GOOGLE_(APPLICATION|CLOUD|VERTEX)_\w+|GCLOUD_PROJECT|CLOUDSDK_\w+|CLOUD_ML_REGION|VERTEX_\w+"
AZURE = r"AZURE_\w+"
