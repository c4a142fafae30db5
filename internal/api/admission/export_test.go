package admission

var AdmitBySchema = admitBySchema
