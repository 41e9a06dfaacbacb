subdir('files')
subdir('gpu')
