// What the page says about files, in English and then in Chinese.

export const FILE_STRINGS = {
  attach: ["Attach files", "添加附件"],
  dropHere: ["Drop files to attach them", "松开即可添加附件"],
  uploading: ["Uploading {name}", "正在上传 {name}"],
  removeFile: ["Remove {name}", "移除 {name}"],
  tooLarge: [
    "It has {size}, and this server takes files of up to {limit}.",
    "文件大小为 {size}，此服务器最多接受 {limit}。",
  ],
  unreadableFile: [
    "It cannot be read. If it is a folder, attach the files in it.",
    "无法读取。如果这是文件夹，请添加其中的文件。",
  ],
  uploadCutOff: [
    "It had not been uploaded when the page was reloaded. Attach it again.",
    "页面刷新时还没有上传完成，请重新添加。",
  ],
  heldByUpload: ["The message goes once its files are uploaded.", "文件上传完成后，消息会自动发送。"],
  heldByFailure: [
    "Not sent, as a file is missing. Attach it again, or remove it.",
    "消息尚未发送：请重新添加或移除出错的文件。",
  ],
  attachedInput: ["Attached input", "附带的输入"],

  file: ["File", "文件"],
  download: ["Download", "下载"],
  downloadFile: ["Download {name}", "下载 {name}"],
  fileGone: [
    "{name} is no longer in the workspace. It was deleted or moved.",
    "{name} 已不在工作区中，它已被删除或移动。",
  ],
  pictureFailed: ["{name} cannot be shown.", "无法显示 {name}。"],
  emptyFile: ["This file is empty.", "这个文件是空的。"],
  noPreview: ["This file has no preview. Download it to open it.", "此文件无法预览，请下载后打开。"],
  previewCut: ["This is only the start. Download the file for all of it.", "这里只显示开头部分，完整内容请下载查看。"],
};
