//! Checks pictures, and scales them down for models and phones.

use std::io::Cursor;

use caesar_types::Image;
use data_encoding::{BASE64, HEXLOWER};
use image::codecs::jpeg::JpegEncoder;
use image::metadata::Orientation;
use image::{DynamicImage, ImageDecoder, ImageFormat, ImageReader, Rgba, RgbaImage, imageops};
use ring::digest::{SHA256, digest};
use serde::Serialize;
use tokio::sync::Semaphore;

pub const MAX_FILE_BYTES: usize = 10 << 20;
const MAX_MEGAPIXELS: u64 = 50;
/// The longer side of a picture that is passed on.
const MAX_SIDE_PIXELS: u32 = 1280;
/// A larger file is encoded again even if its sides are short enough.
const MAX_UNCHANGED_BYTES: usize = 512 << 10;
const JPEG_QUALITY: u8 = 80;

/// One picture is decoded at a time, because one may take 200 MB.
static DECODE_SEMAPHORE: Semaphore = Semaphore::const_new(1);

#[derive(Debug, thiserror::Error)]
pub enum ImageError {
    #[error("the picture is too large; send one of at most {} MB and {MAX_MEGAPIXELS} megapixels", MAX_FILE_BYTES >> 20)]
    TooLarge,
    #[error("the picture cannot be read; send a JPEG, PNG or WebP file ({0})")]
    Unreadable(String),
}

impl From<image::ImageError> for ImageError {
    fn from(error: image::ImageError) -> Self {
        match error {
            image::ImageError::Limits(_) => Self::TooLarge,
            error => Self::Unreadable(error.to_string()),
        }
    }
}

/// An upright JPEG or PNG file that is small enough for every provider and channel.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Picture {
    pub media_type: &'static str,
    pub bytes: Vec<u8>,
    width: u32,
    height: u32,
}

/// What the audit log gets in place of a picture.
#[derive(Debug, Serialize)]
pub struct PictureSummary {
    width: u32,
    height: u32,
    bytes: usize,
    sha256: String,
}

impl Picture {
    /// The format is read from the file itself, because clients and cameras often name the wrong one.
    pub async fn from_bytes(bytes: Vec<u8>) -> Result<Self, ImageError> {
        if bytes.len() > MAX_FILE_BYTES {
            return Err(ImageError::TooLarge);
        }
        let permit = DECODE_SEMAPHORE.acquire().await;
        let decoding = tokio::task::spawn_blocking(move || {
            let _permit = permit;
            Self::scale_down(bytes)
        });
        decoding.await.map_err(|panic| ImageError::Unreadable(panic.to_string()))?
    }

    pub async fn from_base64(text: &str) -> Result<Self, ImageError> {
        let bytes = data_encoding::BASE64_MIME_PERMISSIVE.decode(text.trim().as_bytes());
        Self::from_bytes(bytes.map_err(|_| ImageError::Unreadable("it is not base64".into()))?).await
    }

    pub fn to_model_image(&self) -> Image {
        Image { media_type: self.media_type.to_owned(), base64: BASE64.encode(&self.bytes).into() }
    }

    pub fn summary(&self) -> PictureSummary {
        let sha256 = HEXLOWER.encode(digest(&SHA256, &self.bytes).as_ref());
        PictureSummary { width: self.width, height: self.height, bytes: self.bytes.len(), sha256 }
    }

    fn scale_down(bytes: Vec<u8>) -> Result<Self, ImageError> {
        let format = image::guess_format(&bytes)?;
        let mut decoder = ImageReader::with_format(Cursor::new(&bytes), format).into_decoder()?;
        let ((width, height), orientation) = (decoder.dimensions(), decoder.orientation()?);
        if u64::from(width) * u64::from(height) > MAX_MEGAPIXELS * 1_000_000
            || decoder.total_bytes() > 200 << 20
        {
            return Err(ImageError::TooLarge);
        }
        let mut pixels = DynamicImage::from_decoder(decoder)?;
        if width.max(height) > MAX_SIDE_PIXELS {
            pixels = pixels.thumbnail(MAX_SIDE_PIXELS, MAX_SIDE_PIXELS);
        } else if matches!(format, ImageFormat::Jpeg | ImageFormat::Png)
            && orientation == Orientation::NoTransforms
            && bytes.len() <= MAX_UNCHANGED_BYTES
        {
            return Ok(Self { media_type: format.to_mime_type(), bytes, width, height });
        }
        pixels.apply_orientation(orientation);
        if pixels.color().has_alpha() {
            // JPEG has no transparency, and dark text would vanish on black.
            let mut on_white = RgbaImage::from_pixel(pixels.width(), pixels.height(), Rgba([255; 4]));
            imageops::overlay(&mut on_white, &pixels.into_rgba8(), 0, 0);
            pixels = on_white.into();
        }
        let (pixels, mut jpeg) = (pixels.into_rgb8(), Vec::new());
        JpegEncoder::new_with_quality(&mut jpeg, JPEG_QUALITY).encode_image(&pixels)?;
        Ok(Self { media_type: "image/jpeg", bytes: jpeg, width: pixels.width(), height: pixels.height() })
    }
}

#[cfg(test)]
#[allow(clippy::unwrap_used)]
mod tests {
    use super::*;

    fn file(width: u32, height: u32, format: ImageFormat) -> Vec<u8> {
        let mut file = Cursor::new(Vec::new());
        DynamicImage::new_rgb8(width, height).write_to(&mut file, format).unwrap();
        file.into_inner()
    }

    #[tokio::test]
    async fn what_is_transparent_becomes_white() {
        let mut file = Cursor::new(Vec::new());
        DynamicImage::new_rgba8(8, 8).write_to(&mut file, ImageFormat::WebP).unwrap();
        let picture = Picture::from_bytes(file.into_inner()).await.unwrap();
        assert!(image::load_from_memory(&picture.bytes).unwrap().as_bytes().iter().all(|&level| level > 250));
    }

    #[tokio::test]
    async fn a_small_picture_is_unchanged_and_any_other_becomes_a_small_jpeg() {
        let small = file(40, 30, ImageFormat::Png);
        assert_eq!(Picture::from_bytes(small.clone()).await.unwrap().bytes, small);
        for (file, size) in [
            (file(2560, 100, ImageFormat::Png), (1280, 50)),
            (file(1, 5000, ImageFormat::Jpeg), (1, 1280)),
            (file(40, 30, ImageFormat::WebP), (40, 30)),
        ] {
            let picture = Picture::from_bytes(file).await.unwrap();
            let decoded = image::load_from_memory_with_format(&picture.bytes, ImageFormat::Jpeg).unwrap();
            assert_eq!((picture.media_type, (decoded.width(), decoded.height())), ("image/jpeg", size));
        }
    }

    #[tokio::test]
    async fn a_photo_taken_sideways_is_turned_upright() {
        let mut jpeg = file(40, 30, ImageFormat::Jpeg);
        let rotate_90 =
            b"\xFF\xE1\0\x22Exif\0\0MM\0*\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0\x06\0\0\0\0\0\0";
        jpeg.splice(2..2, *rotate_90);
        let picture = Picture::from_bytes(jpeg).await.unwrap();
        assert_eq!((picture.width, picture.height), (30, 40));
    }

    #[tokio::test]
    async fn too_many_bytes_or_pixels_and_junk_are_refused() {
        let mut huge = file(8, 8, ImageFormat::Jpeg);
        let frame_header = huge.windows(2).position(|marker| marker == b"\xFF\xC0").unwrap();
        huge[frame_header + 5..frame_header + 9].copy_from_slice(b"\x30\0\x30\0");
        for too_large in [huge, vec![0; MAX_FILE_BYTES + 1]] {
            assert!(matches!(Picture::from_bytes(too_large).await, Err(ImageError::TooLarge)));
        }
        for junk in [Vec::new(), b"<svg/>".to_vec(), file(40, 30, ImageFormat::Png)[..50].to_vec()] {
            assert!(matches!(Picture::from_bytes(junk).await, Err(ImageError::Unreadable(_))));
        }
    }
}
